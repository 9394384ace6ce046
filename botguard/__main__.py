from botguard.cli.main import main

main()
