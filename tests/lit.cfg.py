# Runs the RUN lines of every .mlir file below this folder. ctest passes the parameters.
# ruff: noqa: F821
import os

import lit.formats

config.name = "weft"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest(execute_external=True)
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = lit_config.params["scratch"]
config.environment["PATH"] = os.pathsep.join([lit_config.params["path"], os.environ["PATH"]])
config.environment["WEFT_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
