pkginclude_HEADERS += include/unspool/block_queue.h include/unspool/saver.h
