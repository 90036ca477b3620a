from latentnav_runtime.ros2_node import main

if __name__ == "__main__":
    main()
