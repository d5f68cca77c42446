from benchmark_core.cli import main

main(prog_name="v1bench")
