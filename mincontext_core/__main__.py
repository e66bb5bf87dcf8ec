from mincontext_core.frontends.cli import main

main(prog_name="mincontext")
