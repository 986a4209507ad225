"""Three workers. One that a fault ends is replaced; one that exits by itself fails the run."""

import signal
import time

from tests.chaos.waiting import PATIENCE_SECONDS, wait_for

# Unlike sizes, so that a successor cuts the redelivered messages into other batches.
BATCH_SIZES = (2000, 200, 40)


class Workers:
    def __init__(self, starfeed, routes):
        self._starfeed, self._routes = starfeed, routes
        self.running = [self._start(place) for place in range(len(routes))]

    def next_to_commit(self, *queues, meanwhile=lambda: None):
        """Waits for a commit on any of the queues, and gives the worker that made it."""
        names = [f'"{queue}"'.encode() for queue in queues]
        offsets = {worker: worker.log_path.stat().st_size for worker in self.running}

        def committer():
            self.require_alive()
            meanwhile()
            for worker, offset in offsets.items():
                with worker.log_path.open("rb") as log:
                    log.seek(offset)
                    if any(
                        b'"committed"' in line and any(name in line for name in names)
                        for line in log
                    ):
                        return worker
            return None

        return wait_for(committer, f"a commit on {' or '.join(queues)}")

    def require_alive(self):
        for worker in self.running:
            assert worker.process.poll() is None, f"a worker exited by itself: {_ending(worker)}"

    def kill(self, worker):
        worker.kill()
        assert worker.process.returncode == -signal.SIGKILL, _ending(worker)
        self._replace(worker)

    def stop(self, worker):
        _terminate(worker)
        self._replace(worker)

    def freeze(self, worker, seconds):
        worker.signal_all(signal.SIGSTOP)
        time.sleep(seconds)
        worker.signal_all(signal.SIGCONT)

    def stop_all(self):
        self.require_alive()
        for worker in self.running:
            _terminate(worker)

    def _start(self, place):
        route = self._routes[place]
        urls = "--database-url", route.to_database.url, "--amqp-url", route.amqp_url
        return self._starfeed.start("--batch-size", BATCH_SIZES[place], *urls)

    def _replace(self, worker):
        place = self.running.index(worker)
        self.running[place] = self._start(place)


def _terminate(worker):
    wait_for(lambda: worker.events("started"), "a worker to start")
    worker.process.terminate()
    assert worker.process.wait(PATIENCE_SECONDS) == 0, f"SIGTERM failed: {_ending(worker)}"


def _ending(worker):
    log = worker.log_path
    return f"exit code {worker.process.returncode}; {log} ends:\n{log.read_text()[-2000:]}"
