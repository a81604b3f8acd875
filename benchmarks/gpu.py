"""Where a GPU pays: steps per second with the server on the processor, and on the GPU."""

from common import print_row, steps_per_second

SAC = "sac Pendulum-v1 --no-preset --workers 2 --learning-starts 256 --hidden"
RUNS = (f"{SAC} 256 256", f"{SAC} 512 512", f"{SAC} 1024 1024", "impala ALE/Pong-v5 --workers 8")

for run in RUNS:
    ways = ("--device cpu", "--device cuda", "--device cuda --precision bfloat16")
    print_row(run, *(f"{steps_per_second(*f'{run} {way}'.split(), seconds=4, warm_up=2):,.0f}" for way in ways))
