"""A wheel's build compiles the kernels, so that an installed treesmith starts at once."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # its source will change, so it compiles on first use
            return
        self._built = TemporaryDirectory()  # it must last until the wheel is written
        paths = filter(None, [str(Path(self.root, "src")), os.environ.get("PYTHONPATH")])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment |= {"PYTHONPATH": os.pathsep.join(paths), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-m", "treesmith.runtime.build", self._built.name]
        subprocess.run(command, env=environment, check=True)
        build_data["force_include"][self._built.name] = "treesmith/built"
