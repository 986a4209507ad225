"""The wheel holds all that `migrate` and `run` need, the migrations and the model included."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.checkout import ROOT
from tests.support.harness import customer, order


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_the_wheel_works_outside_the_checkout(starfeed, database, tmp_path):
    # From a copy, since a build leaves files beside its source and packs those of earlier builds.
    source, wheels, target = tmp_path / "source", tmp_path / "wheels", tmp_path / "target"
    for folder in ("service", "migrations"):
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, source)
    run(*pip, "install", "--no-deps", "--no-index", "--target", target, *wheels.iterdir())
    shutil.rmtree(source)

    # -S skips the .pth files, so the editable install can't supply what the wheel lacks.
    paths = [target, sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    environment = starfeed.environment | {"PYTHONPATH": ":".join(map(str, paths))}

    def python(*arguments):
        return run(sys.executable, "-S", *arguments, env=environment, cwd=tmp_path)

    imported = python("-c", "import starfeed; print(starfeed.__file__)")
    assert Path(imported.strip()).is_relative_to(target)
    python(target / "bin" / "starfeed", "migrate")
    starfeed.publish(customer(at=1, city="A"), order(1, 2))
    python(target / "bin" / "starfeed", "run", "--drain")
    assert await database.rows(
        "SELECT order_id, city FROM dw.fact_order_line JOIN dw.dim_customer USING (customer_key)"
    ) == [("1", "A")]
