import tensorflow as tf
from cases import right, wrong


def rand(*shapes):
    return lambda: tuple(tf.random.stateless_uniform(each, (at, 0)) for at, each in enumerate(shapes))


def softplus(slope):
    @tf.custom_gradient
    def function(x):
        return tf.maximum(x, 0) + tf.math.log1p(tf.exp(-tf.abs(x))), lambda grad: grad * slope(x)

    return function


right(softplus(tf.sigmoid), rand([4, 32]), "softplus", reference=tf.nn.softplus)
wrong(softplus(lambda x: tf.exp(x) / (1 + tf.exp(x))), rand([4, 32]), "softplus_slope_overflows", like="softplus")


@tf.function
def log_softmax(x):
    return x - tf.reduce_logsumexp(x, -1, keepdims=True)


right(log_softmax, rand([4, 32]), like="log_softmax")
wrong(lambda x: tf.math.log(tf.nn.softmax(x)), rand([4, 32]), "log_of_softmax", like="log_softmax")
