"""Python keeps no bytecode for a zip file, so each task compiles its module and Ansible's library, and twice over."""

import _imp
import marshal
import os
import sys
import zipimport

CACHE = "/var/tmp/keyless-test-reuse"


def compile_once(source, filename, mode, **options):
    digest = _imp.source_hash(0, source if isinstance(source, bytes) else source.encode()).hex()
    path = f"{CACHE}/{digest}.{sys.hexversion:x}"
    try:
        with open(path, "rb") as file:
            code = marshal.loads(file.read())
    except FileNotFoundError:
        code = compile(source, filename, mode, **options)
        with open(f"{path}.{os.getpid()}", "wb") as file:
            file.write(marshal.dumps(code))
        os.rename(file.name, path)
    _imp._fix_co_filename(code, filename)
    return code


def in_zip_files():
    if os.access(CACHE, os.W_OK):
        zipimport.compile = compile_once
