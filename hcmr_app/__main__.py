from hcmr_app.cli import main

main()
