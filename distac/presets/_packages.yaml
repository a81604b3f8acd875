# Packages whose environments can run many to a process, with the options that they need.
# Any other environment gets one copy a worker.
gymnasium: {}
ale_py: {envs_per_worker: 8, frame_stack: 4, clip_rewards: true}
minigrid: {ignore_keys: [mission]}  # the mission is text
highway_env: {envs_per_worker: 1}  # its steps are slow, so more copies gain nothing
