"""Runs the endostride command as `python -m endostride`."""

import sys

from endostride.cli import main

sys.exit(main())
