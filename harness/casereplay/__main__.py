from casereplay.cli import main

main()
