from django.contrib.staticfiles.management.commands import runserver
from django.db import DatabaseError

from planner.store.worker import start_processes
from planner.web.views.accounts import setup_notice


class Command(runserver.Command):
    addr: str

    def on_bind(self, server_port: int) -> None:
        super().on_bind(server_port)
        host = "127.0.0.1" if self.addr in ("0", "0.0.0.0", "::") else self.addr
        if ":" in host:  # IPv6
            host = f"[{host}]"
        try:
            notice = setup_notice(f"http://{host}:{server_port}")
            start_processes()
        except DatabaseError:
            notice = "The database is not set up. Run `python manage.py migrate`, then start again."
        self.stdout.write(notice)
        self.stdout.flush()
