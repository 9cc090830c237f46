"""Run by a twin's own Python: train, save, reload, and start TensorBoard on the logs."""

import os
import sys
import urllib.request

import numpy as np
import tensorflow as tf
from tensorboard import program

folder = sys.argv[1]
x = np.random.RandomState(0).rand(256, 8).astype("float32")
y = x.sum(axis=1, keepdims=True)
layers = tf.keras.layers
model = tf.keras.Sequential([tf.keras.Input((8,)), layers.Dense(16, "relu"), layers.Dense(1)])
model.compile(optimizer="adam", loss="mse")
logs = os.path.join(folder, "logs")
history = model.fit(x, y, epochs=8, verbose=0, callbacks=[tf.keras.callbacks.TensorBoard(logs)])
assert history.history["loss"][-1] < history.history["loss"][0], history.history

path = os.path.join(folder, "model.keras")
model.save(path)
reloaded = tf.keras.models.load_model(path)
np.testing.assert_allclose(reloaded.predict(x, verbose=0), model.predict(x, verbose=0), rtol=1e-5)

board = program.TensorBoard()
board.configure(logdir=logs, host="127.0.0.1", port=0, load_fast="false")
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
assert direct.open(board.launch(), timeout=60).status == 200
print("twin ok", tf.__version__)
