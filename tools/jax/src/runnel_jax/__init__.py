"""Runs JAX on Runnel.

JAX finds the plugin by itself: set `JAX_PLATFORMS=runnel,cpu`. Import this package only to ask
what Runnel does with a function.

Later releases keep the names in `__all__`. The classes are for reading what `explain` gives, and
may gain fields.
"""

from runnel_jax._explain import explain
from runnel_jax._explanation import Cost, Explanation, LargeValue, Rewrite

__all__ = ["Cost", "Explanation", "LargeValue", "Rewrite", "explain"]
