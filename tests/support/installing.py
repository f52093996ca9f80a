"""Installing distributions where only one test sees them."""

import sysconfig


def private_site(folder):
    """Variables with which pip installs into this folder, offline, and Python looks there too."""
    site = sysconfig.get_path("purelib", vars={"base": folder})
    folder.mkdir()
    # PYTHONPATH alone would miss the .pth file of an editable install.
    (folder / "sitecustomize.py").write_text(f"import site; site.addsitedir({site!r})")
    return {
        "PYTHONPATH": str(folder),
        "PIP_PREFIX": str(folder),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as the value of `build_isolation`.
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
