"""A fake FTP server for what vsftpd cannot show: MLSD, Windows listings, and replies that go wrong."""

import socket
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer


class FakeFtp(ThreadingTCPServer):
    """``folders`` has each folder's listing. ``faults`` has, by command, replies to give once each in its place."""

    daemon_threads, block_on_close = True, False

    def __init__(self, folders, has_mlsd=True):
        super().__init__(("127.0.0.1", 0), Commands)
        self.folders, self.has_mlsd, self.faults, self.commands = folders, has_mlsd, {}, []
        self.url = f"ftp://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Commands(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.say("220 Ready")
        for line in self.rfile:
            command, _, argument = line.decode().rstrip("\r\n").partition(" ")
            self.server.commands.append(command)
            if faults := self.server.faults.get(command):
                self.say(faults.pop(0))
            else:
                self.say(self.answer(command, argument))

    def say(self, reply):
        self.wfile.write(f"{reply}\r\n".encode())

    def answer(self, command, argument):
        match command:
            case "USER":
                return "331 Password"
            case "FEAT":
                return (
                    "211-Has\r\n MLST type*;size*;modify*;\r\n211 End" if self.server.has_mlsd else "500 No"
                )
            case "CWD":
                self.folder = argument
                return "250 Yes" if argument in self.server.folders else "550 No"
            case "MDTM":
                return "213 20200102030405"
            case "PASV":
                self.data = socket.create_server(("127.0.0.1", 0))
                return "227 (127,0,0,1,{},{})".format(*divmod(self.data.getsockname()[1], 256))
            case "PORT":
                return "500 No active mode"
            case "MLSD" | "LIST":
                self.say("150 Here")
                with self.data, self.data.accept()[0] as stream:
                    stream.sendall(
                        "".join(f"{line}\r\n" for line in self.server.folders[self.folder]).encode()
                    )
                return (self.server.faults.get("transfer") or ["226 Done"]).pop(0)
        return "200 Yes"

    def finish(self):
        if hasattr(self, "data"):
            self.data.close()
        super().finish()
