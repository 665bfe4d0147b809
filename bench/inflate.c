/* The peer for gzip without ISA-L: inflates one member, checks its CRC and drops the text. */
#include <stdio.h>
#include <zlib.h>

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS };

static unsigned char input[256 * 1024], output[256 * 1024];

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: inflate FILE.gz\n", stderr);
        return 2;
    }
    FILE *file = fopen(argv[1], "rb");
    if (!file) {
        perror(argv[1]);
        return 1;
    }
    z_stream stream = { 0 };
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (status == Z_OK) {
        if (!stream.avail_in) {
            stream.next_in = input;
            stream.avail_in = (uInt)fread(input, 1, sizeof input, file);
        }
        stream.next_out = output;
        stream.avail_out = sizeof output;
        status = inflate(&stream, Z_NO_FLUSH);
    }
    if (status != Z_STREAM_END)
        fprintf(stderr, "%s: %s\n", argv[1], zError(status));
    inflateEnd(&stream);
    fclose(file);
    return status != Z_STREAM_END;
}
