from rppg_edge.cli import main

main()
