from latentnav_runtime.ros1_node import main

if __name__ == "__main__":
    main()
