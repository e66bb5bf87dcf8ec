"""A change to a prompt, as edits that are found by their text and so apply to any request."""

from mincontext_core.patches.applying import Change, Patched, apply_patch
from mincontext_core.patches.patch import Edit, Patch

__all__ = ["Change", "Edit", "Patch", "Patched", "apply_patch"]
