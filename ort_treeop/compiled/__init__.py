"""The package has two compiled files: `files.py` finds them, and `binding.py` loads one."""
