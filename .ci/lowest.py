"""Print, as pip constraints, the lowest version of each package for which pyproject.toml gives one."""

import re
from pathlib import Path

for name, version in re.findall(r'"([\w-]+)>=([\d.]+)', Path("pyproject.toml").read_text().partition("[project]")[2]):
    print(f"{name}=={version}")
