# Runs the RUN lines of every .mlir file below this folder. ctest passes the parameters.
# ruff: noqa: F821
import os
import shutil

import lit.formats

config.name = "weft"
config.suffixes = [".mlir"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest(execute_external=True)
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = lit_config.params["scratch"]
config.environment["PATH"] = os.pathsep.join([lit_config.params["path"], os.environ["PATH"]])
config.environment["WEFT_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
config.environment["WEFT_VERIFY_PASSES"] = "1"
config.substitutions.append(("%cmake", lit_config.params["cmake"]))
config.substitutions.append(("%build", lit_config.params["build"]))
config.substitutions.append(("%cxx", lit_config.params["cxx"]))
if shutil.which("chromium"):
    config.available_features.add("chromium")
if lit_config.params["installs"] == "1":
    config.available_features.add("install")
if for_ranks := os.environ.get("OMPI_MCA_mca_base_env_list"):
    config.environment["OMPI_MCA_mca_base_env_list"] = for_ranks
