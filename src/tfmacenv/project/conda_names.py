"""What conda's packages are called on a package index, and which of them are not there."""

from __future__ import annotations

import re

RENAMED = {
    "brotli-python": "brotli",
    "cython-blis": "blis",
    "dask-core": "dask",
    "dynd-python": "dynd",
    "faiss": "faiss-cpu",
    "faiss-gpu": "faiss-cpu",
    "geopandas-base": "geopandas",
    "jupyterlab-base": "jupyterlab",
    "keras-base": "keras",
    "keras-gpu": "keras",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "nbconvert-core": "nbconvert",
    "nbconvert-pandoc": "nbconvert",
    "numpy-base": "numpy",
    "opencv": "opencv-python",
    "opencv3": "opencv-python",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "py-xgboost-cpu": "xgboost",
    "py-xgboost-gpu": "xgboost",
    "pyarrow-core": "pyarrow",
    "pyqt": "pyqt5",
    "py-lief": "lief",
    "pytables": "tables",
    "python-blosc": "blosc",
    "python-duckdb": "duckdb",
    "python-fastjsonschema": "fastjsonschema",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-kaleido": "kaleido",
    "python-libarchive-c": "libarchive-c",
    "python-lmdb": "lmdb",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "qtconsole-base": "qtconsole",
    "redis-py": "redis",
    "seaborn-base": "seaborn",
    "tensorflow-base": "tensorflow",
    "tensorflow-eigen": "tensorflow",
    "tensorflow-gpu-base": "tensorflow",
    "tensorflow-mkl": "tensorflow",
    "torchvision-cpu": "torchvision",
}
# Not Python packages. Wheels carry the libraries they need; a namesake on an index is unrelated.
_NATIVE = r"""(?x)_.*|lib(?!rosa|clang$|cst|sass|pysal).*|r-.*|xorg-.*|conda(-.*)?
    |cuda(toolkit.*|-.*|\d+)?|mkl(_.*|-.*)?
    |.*_(linux|osx|win)-(64|arm64|aarch64)|(c|cxx|fortran)-compiler|aws-c.*|fonts?-.*|qt(-.*|\d.*)?
    |abseil-cpp|anaconda|blas|brotli-bin|bzip2|c-ares|ca-certificates|cairo|clang|compilers|cudnn
    |curl|expat|ffmpeg|fontconfig|freetype|gcc|gettext|giflib|git|glib|graphviz|grpc-cpp|gxx|hdf5
    |icu|intel-openmp|jpeg|krb5|lcms2|lerc|llvm-openmp|lz4-c|make|mamba|nb[-_](ana)?conda.*|nccl|ncurses
    |nodejs|nomkl|openblas|openjdk|openjpeg|openssl|pandoc|pcre2?|pthread-stubs|python\.app
    |python_abi|re2|readline|snappy|sqlite|tbb|tk|tzdata|ucrt|vc|vc14_runtime|vs20\d\d_runtime
    |wget|xz|yaml|zeromq|zlib|zstd
    |alsa-lib|aom|arrow-cpp|at-spi2-.*|atk(-1\.0)?|aws-sdk-cpp|binutils|blas-devel|boost-cpp
    |c-blosc2|cfitsio|charls|cupti|cyrus-sasl|dav1d|dbus|double-conversion|eigen|fftw|freeglut
    |fribidi|gdk-pixbuf|geos|gflags|glib-tools|glog|gmp|gnutls|graphite2|gst-plugins-.*|gstreamer
    |gtk[23]|gts|harfbuzz|hdf4|icc_rt|intel-cmplr-lib-rt|jasper|jbig|jxrlib|keyutils|lame|lzo
    |m2(w64)?-.*|mpc|mpfr|mpg123|mpi|mpich|msys2-.*|mysql(-common|-libs)?|nettle|nsight-compute
    |nspr|nss|openh264|openmpi|orc|pango|patchelf|pixman|proj4?|pulseaudio.*|qhull|svt-av1
    |tbb-devel|unixodbc|utf8proc|vcomp14|wayland|winpty|x26[45]|xcb-util.*|xkeyboard-config|zfp
    |zlib-ng|cctools|clang-\d+|clangxx|compiler-rt|gsl|ld64|ldid|llvm-tools|pkg-config|rhash
    |tapi|yaml-cpp|boost|freeimage|parquet-cpp"""
# Python packages that only run conda or Anaconda, or that choose among conda's builds.
_CONDA_ONLY = r"""(?x)anaconda[-_].*|.*[-_]mutex|cpuonly|pytorch-cuda|torchtriton
    |aext-.*|clyent|console_shortcut.*|powershell_shortcut.*|menuinst|navigator-updater|pycosat
    |get_terminal_size|backports|cpython|python-gil|pybind11-abi|pyqt-impl|tbb4py
    |jsonschema-with-format.*|ruamel_yaml|ssl_match_hostname"""
_BUILT = re.compile(r"(\w+_)?h[0-9a-f]{7}_\d+(_\w+)?")


def is_native(name: str, build: str) -> bool:
    """Whether it is a library or a program, and no Python package."""
    if name.startswith("tensorflow") or build == "pypi_0":
        return False
    # conda's build strings say which packages are for Python.
    by_build = "py" not in build and _BUILT.fullmatch(build)
    return bool(by_build or re.fullmatch(_NATIVE, name))


def is_conda_only(name: str) -> bool:
    return bool(re.fullmatch(_CONDA_ONLY, name))
