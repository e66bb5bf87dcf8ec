"""Running packages again: does the failure still show, or is it fixed?"""
