from starfeed.cli.main import main

main()
