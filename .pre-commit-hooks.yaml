- id: tfmacenv-doctor
  name: TensorFlow loads on a Mac
  description: Fails for a lock whose TensorFlow and tensorflow-metal cannot load together.
  entry: tfmacenv doctor
  language: python
  files: '(^|/)(uv\.lock|poetry\.lock|Pipfile\.lock|pylock(\.[^./]+)?\.toml)$'
