"""The source of time for the driver's management of SLURM jobs, which a test can replace by a simulated one."""

import asyncio
import time


class Clock:
    """Real, monotonic time."""

    def get_time(self) -> float:
        """Return the seconds since an arbitrary origin."""
        return time.monotonic()

    def sleep(self, duration_s: float) -> None:
        """Block this thread for `duration_s`."""
        time.sleep(duration_s)

    async def sleep_async(self, duration_s: float) -> None:
        """Suspend the calling coroutine for `duration_s`."""
        await asyncio.sleep(duration_s)
