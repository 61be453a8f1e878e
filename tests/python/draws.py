import jax
import jax.numpy as jnp
import numpy as np


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, low, high):
        return int(np.exp(self.rng.uniform(np.log(low), np.log(high + 1))))

    def array(self, dtype, *shape):
        if np.issubdtype(dtype, np.integer):
            limits = np.iinfo(dtype)
            return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return self.rng.standard_normal(shape).astype(dtype)


def with_gradients(function):
    def both(*args):
        result, pull_back = jax.vjp(function, *args)
        return result, pull_back(jnp.cos(result))

    return both
