from onceward_services.cli.main import main

main()
