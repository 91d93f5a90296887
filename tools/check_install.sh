#!/bin/sh
# Installs the last commit into empty environments, from a wheel and from a git URL, and follows the README.
# Usage: tools/check_install.sh PYTHON...
set -eu
: "${1:?name at least one Python}"
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
git clone --quiet "$root" "$work/clone"

# The README's example, on a model that it fits; then the files that are data, and not modules.
cat >"$work/readme.py" <<'END'
import re, subprocess, sys
from pathlib import Path
import onnx, onnx.parser

clone = Path(sys.argv[1])
onnx.save(onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 17]>
    double (float[batch, 16] x) => (float[batch, 16] y) { y = Add(x, x) }"""), "model.onnx")
exec(re.search(r"```python\n(.*?)```", (clone / "README.md").read_text("utf-8"), re.S)[1])
assert y.tolist() == [[2] * 16] * 8

package, source = Path(tw.__file__).parent, "python/tilewright/"
assert package.is_relative_to(sys.prefix), package
listed = subprocess.check_output(["git", "ls-files", source, "dialects", "passes"], cwd=clone, text=True)
missing = [name for name in listed.splitlines() if not (package / name.removeprefix(source)).exists()]
assert not missing, f"not installed: {missing}"
END

for python in "$@"; do
    for source in wheel git; do
        echo "== $("$python" --version), from $source"
        place="$work/$source" && mkdir "$place"
        "$python" -m venv "$place/venv"
        (
            export PATH="$place/venv/bin:$PATH" TILEWRIGHT_CACHE="$place/cache"
            cd "$place"
            if [ $source = wheel ]; then
                pip wheel --quiet --no-deps "$work/clone"
                pip install --quiet ./*.whl
            else
                pip install --quiet "git+file://$work/clone"
            fi
            pip check
            python -W error::DeprecationWarning "$work/readme.py" "$work/clone"
            tilewright run --check
            tilewright compile model.onnx -o model.tw
            tilewright compile model.tw -o model.so
            tilewright run model.tw
            tilewright-opt --list-passes >/dev/null
        )
        rm -rf "$place"
    done
done
echo "Every install works."
