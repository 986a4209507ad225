"""Programs from conda-forge, installed once into a cache, without root."""

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from starfeed.errors import StarfeedError
from starfeed.sandbox.blocking import run_blocking


def cache_folder() -> Path:
    if chosen := os.environ.get("STARFEED_CACHE"):
        return Path(chosen).resolve()
    if os.geteuid() == 0:
        # Root's home is closed to the user who runs PostgreSQL, and anyone can write to /tmp.
        return Path("/var/cache/starfeed")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "starfeed"


def install(name: str, specs: Sequence[str]) -> Path:
    """Return a prefix that holds the conda packages `specs`, with their programs in `bin`."""
    return cached(name, specs, lambda prefix: run_blocking(_download(specs, prefix)))


def cached(name: str, specs: Sequence[str], fill: Callable[[Path], None]) -> Path:
    """Return the cache's folder for `specs`, which `fill` makes the first time."""
    digest = hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:8]
    prefix = cache_folder() / f"{name}-{digest}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    # As root, another user runs these programs, so they must be readable whatever the umask.
    umask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Installing {', '.join(specs)} into {prefix}, once", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                fill(prefix)
                complete.touch()
    except OSError as error:
        raise StarfeedError(
            f"can't write to {prefix.parent} ({error.strerror}); set STARFEED_CACHE elsewhere"
        ) from error
    finally:
        os.umask(umask)
    return prefix


def programs(variable: str, name: str, version: str) -> Path:
    """The folder of programs that the environment `variable` names, or else the package's own."""
    if chosen := os.environ.get(variable):
        return Path(chosen).absolute()
    return install(name, [f"{name} {version}"]) / "bin"


async def _download(specs: Sequence[str], prefix: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import GatewayError, InstallerError, SolverError
    except ImportError:
        raise StarfeedError(
            "private servers need the sandbox extra; run: pip install 'starfeed[sandbox]'"
        ) from None
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=prefix.parent / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            prefix,
            cache_dir=prefix.parent / "packages",
            execute_link_scripts=False,
            show_progress=False,
        )
    except (GatewayError, InstallerError, SolverError) as error:
        cause = " ".join(str(error).split())
        raise StarfeedError(
            f"can't install {', '.join(specs)} from conda-forge ({cause}); check the network, or"
            " set STARFEED_POSTGRES_BIN and STARFEED_RABBITMQ_BIN to installed programs"
        ) from error
