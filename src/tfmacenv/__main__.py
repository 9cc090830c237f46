from tfmacenv.cli.main import main

main()
