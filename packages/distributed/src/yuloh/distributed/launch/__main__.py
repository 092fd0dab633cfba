from yuloh.distributed._launch.launcher import launch

if __name__ == "__main__":
    launch()
