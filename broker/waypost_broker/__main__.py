from waypost_broker.cli import main

main()
