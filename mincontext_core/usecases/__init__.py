"""One module for each thing that a user can do: a request goes in, and a result comes out."""
