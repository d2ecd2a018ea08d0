"""What the tests of a cluster share."""

from jobs import Feed


class SharedFeed(Feed):
    def statement(self, targets, options):
        self.output.uri += "?shared=true"
        return super().statement(targets, options)


def running(server):
    """The units that each worker runs, by its port."""
    rows = server.sql("SELECT address, running FROM [SHOW WORKERS]")
    return {int(address.rpartition(":")[2]): units for address, units in rows}
