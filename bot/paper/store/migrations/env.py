"""Alembic runs this file. The connection is already in the transaction that makes the upgrade atomic."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
