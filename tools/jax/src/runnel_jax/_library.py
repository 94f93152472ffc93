"""The name and the place of the plugin."""

from pathlib import Path

PLATFORM = "runnel"
PATH = Path(__file__).with_name("librunnel_pjrt.so")
