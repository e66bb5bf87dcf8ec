"""report.html: a reduction as one page, which needs no network and runs no script."""

from mincontext_core.artifacts.report.page import CONTENT_SECURITY_POLICY, render_report

__all__ = ["CONTENT_SECURITY_POLICY", "render_report"]
