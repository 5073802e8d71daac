from ._collection import main

main()
