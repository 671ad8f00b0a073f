import sys

name = input("Name: ")
print(f"Hello, {name}", *sys.argv[1:])
if name == "nobody":
    sys.exit(3)
