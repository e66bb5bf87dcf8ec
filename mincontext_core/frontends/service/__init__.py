"""`mincontext serve`: a click on a platform becomes a job, and its outcome goes back there.

Two processes share nothing but the database. The web process (`app`) stores what is asked, and
the worker process (`worker`) does it, so a busy search never delays the answer to a webhook.
"""
