"""Models from TensorFlow and Keras. `./dev models` runs these."""

import subprocess

import ferry
import keras
import numpy as np
import pytest
import tensorflow as tf
from ferry._files import command_path

X = np.random.default_rng(0).normal(size=(2, 5, 8)).astype(np.float32)


@pytest.mark.parametrize("form", ["object", "model.keras", "saved"])
def test_a_keras_model(form, tmp_path):
    layers = keras.layers.Dense(16), keras.layers.BatchNormalization(), keras.layers.LSTM(4)
    model = keras.Sequential([keras.Input((5, 8)), *layers])
    if form == "object":
        ferry.compile(model, tmp_path / "libmodel.so", shapes={0: X.shape})
    else:
        (model.export if form == "saved" else model.save)(str(tmp_path / form))
        command = [command_path(), "compile", form, "-o", "libmodel.so", "--shape=0=2x5x8"]
        subprocess.run(command, cwd=tmp_path, check=True)
    np.testing.assert_allclose(ferry.load(tmp_path / "libmodel.so")(X), model(X), atol=1e-5)


def test_names_types_and_assigned_variables_are_kept(tmp_path):
    scale, count = tf.Variable(3.0, name="scale"), tf.Variable(2**40, dtype=tf.int64, name="count")

    @tf.function
    def function(x):
        return {"scaled": x * scale, "calls": count.assign_add(1)}

    loaded = ferry.load(ferry.compile(function, tmp_path / "a.ferry", inputs=[X]))
    assert [spec.name for spec in loaded.outputs] == ["calls", "scaled"] and list(loaded.state) == ["count"]
    assert [loaded(x=X)[0] for _ in range(2)] == [2**40 + 1, 2**40 + 2]
    np.testing.assert_equal(loaded(X)[1], X * 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.boolean_mask(x, x > 0),
        lambda x: tf.reduce_mean(tf.boolean_mask(x, x > 0)),
        lambda x: tf.where(x > 0),
        lambda x: tf.unique(tf.cast(x, tf.int32)),
        lambda x: tf.dynamic_partition(x, tf.cast(x > 0, tf.int32), 2),
        lambda x: tf.dynamic_stitch([[0, 2], [1, 3, 4]], [x[:2], x[2:5]]),
    ],
)
def test_sizes_that_depend_on_data(function, tmp_path):
    loaded = ferry.load(ferry.compile(tf.function(function), tmp_path / "libmodel.so", inputs=[X[0, 0]]))
    for x in X[0] * 3:
        for got, want in zip(tf.nest.flatten(loaded(x)), tf.nest.flatten(function(x)), strict=True):
            np.testing.assert_allclose(got, want.numpy(), rtol=1e-6, strict=True)


def test_an_op_that_the_exporter_lacks_names_the_line(tmp_path):
    function = tf.function(lambda x: tf.strings.length(tf.strings.as_string(x)))
    with pytest.raises(ferry.CompileError, match=r"^\S*test_tensorflow.py:\d+: TensorFlow cannot export"):
        ferry.compile(function, tmp_path / "a.ferry", inputs=[X])
