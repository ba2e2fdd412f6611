# Run this cell first. It installs svm-qp if that is missing.
def _install(sdist: str) -> None:
    import subprocess
    import sys
    from importlib import invalidate_caches
    from importlib.metadata import version
    from importlib.util import find_spec
    from pathlib import Path

    def is_installed() -> bool:
        needed = ["svm_qp", "anywidget", "flint", "matplotlib", "sympy"]
        return all(find_spec(name) for name in needed)

    if is_installed():
        return

    on_colab = "google.colab" in sys.modules
    if on_colab and not Path(sdist).exists():
        from google.colab import files

        print(f"Choose {sdist}, from the folder that this notebook came in.")
        files.upload()
    if not Path(sdist).exists():
        raise FileNotFoundError(f"{sdist} is not here. It came with this notebook: add it, and run this cell again.")

    loaded = {name: version(name) for name in ["matplotlib", "numpy", "pandas", "scipy"] if name in sys.modules}
    print("Installing svm-qp and the libraries that it needs. This can take a few minutes.", flush=True)
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", f"./{sdist}[course]"]
    pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise RuntimeError(f"pip could not install svm-qp. README.txt has another way. pip said:\n{pip.stderr}")

    invalidate_caches()
    if not is_installed() or any(version(name) != old for name, old in loaded.items()):
        raise RuntimeError("svm-qp is installed, but this Python must start anew to use it. Restart the kernel.")
    print("Installed." if on_colab else "Installed. Save, and reload this page so that it can show the explorer.")


_install("{sdist}")
