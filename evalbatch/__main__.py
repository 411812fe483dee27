from evalbatch.cli import main

main()
