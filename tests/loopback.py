"""A file server on the loopback interface, which can break off."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        self.server.requests.append(self.path)
        if self.server.cut_after is None:
            shutil.copyfileobj(source, output)
        else:
            output.write(source.read(self.server.cut_after))

    def log_message(self, *arguments):
        pass


class FileServer(ThreadingHTTPServer):
    def __init__(self, folder):
        folder.mkdir()
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        self.folder, self.address = folder, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.cut_after = [], None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


def kept_in(folder):
    """The names of the files that have any content."""
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
