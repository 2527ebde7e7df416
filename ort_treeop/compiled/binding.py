"""Load the binding that `native/python/` builds. `binding.pyi` lists its names."""

from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import module_from_spec, spec_from_file_location

from ort_treeop.compiled.files import find_built

_SUFFIXES = sorted(EXTENSION_SUFFIXES, key=lambda suffix: "abi3" not in suffix)
PATH = find_built([f"_binding{suffix}" for suffix in _SUFFIXES])

_module = module_from_spec(spec_from_file_location("ort_treeop._binding", PATH))
globals().update({name: each for name, each in vars(_module).items() if name[0] != "_"})
