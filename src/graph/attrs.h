/* A node's attrs never change, so its copies share them, in any graph. The last one frees them. */
#ifndef USP_GRAPH_ATTRS_H
#define USP_GRAPH_ATTRS_H

#include <stddef.h>

/* NULL stands for no attrs, and from usp_attrs_new() for no memory. */
void *usp_attrs_new(const void *bytes, size_t size);
void *usp_attrs_share(void *attrs);
void usp_attrs_drop(void *attrs, void (*free_attrs)(void *attrs)); /* which may be NULL */
size_t usp_attrs_size(const void *attrs);

#endif
