# The proxy of an agent's container. It listens on the loopback that the two containers share, and carries each
# connection over its own standard input and output. tunnel.py is the other end, and describes the frames.
# This program needs only perl-base, which every Debian image has.
use strict;
use warnings;
use Fcntl qw(F_SETFL O_NONBLOCK);
use Socket;

my ($port, $max_connections, $max_frame_bytes, $window) = @ARGV;
my $header_bytes = 9;

# Each connection has these fields.
#   socket         the socket that the agent connected to
#   pending        the data from the worker that the agent has not read yet
#   credit         how many more frames may be sent before the worker acknowledges one
#   reading        the agent may still send data
#   agent_closed   the agent takes no more data
#   ending         the worker will send no more data
#   closing        the worker has closed its end
my %connections;
my $from_worker  = '';
my $last_id      = 0;
my $is_finishing = 0;

$SIG{PIPE} = 'IGNORE';
binmode STDIN;
binmode STDOUT;

# Sends one frame. It is safe for this to block, since the worker never stops reading.
sub write_to_worker {
    my ($kind, $id, $data) = @_;
    my $frame = pack 'a N N/a*', $kind, $id, $data // '';
    while (length $frame) {
        my $sent = syswrite STDOUT, $frame or exit;
        substr $frame, 0, $sent, '';
    }
}

# Handles every whole frame that has arrived. If the worker has gone, this program exits. The agent's processes run
# under this container's init process, so they end too.
sub read_from_worker {
    sysread STDIN, $from_worker, 4 * $max_frame_bytes, length $from_worker or exit;
    while (length $from_worker >= $header_bytes) {
        my ($kind, $id, $size) = unpack 'a N N', $from_worker;
        last if length $from_worker < $header_bytes + $size;
        my $frame = substr $from_worker, 0, $header_bytes + $size, '';
        my $data  = substr $frame, $header_bytes;
        $is_finishing = 1 if $kind eq 'F';
        my $connection = $connections{$id} or next;
        if    ($kind eq 'D') { push @{ $connection->{pending} }, $data unless $connection->{agent_closed} }
        elsif ($kind eq 'A') { $connection->{credit}++ }
        elsif ($kind eq 'E') { $connection->{ending} = 1 }
        elsif ($kind eq 'X') { $connection->{closing} = 1 }
    }
}

sub accept_connection {
    my ($listener) = @_;
    accept my $socket, $listener or return;
    binmode $socket;
    fcntl $socket, F_SETFL, O_NONBLOCK;
    setsockopt $socket, Socket::IPPROTO_TCP(), Socket::TCP_NODELAY(), 1;
    $last_id++;
    $connections{$last_id} = { socket => $socket, pending => [], credit => $window, reading => 1 };
    write_to_worker 'O', $last_id;
}

sub read_from_agent {
    my ($id, $connection) = @_;
    my $size = sysread $connection->{socket}, my $data, $max_frame_bytes;
    return if !defined $size && $!{EAGAIN};
    if ($size) {
        $connection->{credit}--;
        write_to_worker 'D', $id, $data;
    }
    else {
        $connection->{reading} = 0;
        write_to_worker 'E', $id;
    }
}

sub write_to_agent {
    my ($id, $connection) = @_;
    my $pending = $connection->{pending};
    my $sent    = syswrite $connection->{socket}, $pending->[0];
    if (defined $sent) {
        substr $pending->[0], 0, $sent, '';
        if (!length $pending->[0]) {
            shift @$pending;
            write_to_worker 'A', $id;
        }
    }
    elsif (!$!{EAGAIN}) {
        @$pending = ();
        $connection->{agent_closed} = 1;
        write_to_worker 'X', $id;
    }
}

socket my $listener, PF_INET, SOCK_STREAM, 0 or die "socket: $!\n";
# The kernel's buffers count against the proxy's memory, and an agent could otherwise make them grow.
setsockopt $listener, SOL_SOCKET, $_, 2 * $max_frame_bytes for SO_RCVBUF, SO_SNDBUF;
bind $listener, pack_sockaddr_in($port, INADDR_LOOPBACK) or die "bind: $!\n";
listen $listener, 4 * $max_connections or die "listen: $!\n";
fcntl $listener, F_SETFL, O_NONBLOCK;
write_to_worker 'R', 0;

while (1) {
    my $readable = '';
    my $writable = '';
    vec($readable, fileno STDIN, 1) = 1;
    # Connections past the limit wait their turn in the listener's queue.
    vec($readable, fileno $listener, 1) = 1 if keys %connections < $max_connections;
    for my $connection (values %connections) {
        my $file = fileno $connection->{socket};
        vec($readable, $file, 1) = 1 if $connection->{reading} && $connection->{credit} && !$connection->{closing};
        vec($writable, $file, 1) = 1 if @{ $connection->{pending} };
    }

    # To finish, this looks once more without waiting, in case a connection is still in the listener's queue.
    my $timeout;
    $timeout = 0 if $is_finishing && !%connections;
    my $ready_count = select $readable, $writable, undef, $timeout;
    next if $ready_count < 0;
    if ($ready_count == 0) {
        $is_finishing = 0;
        write_to_worker 'F', 0;
        next;
    }

    read_from_worker if vec $readable, fileno STDIN, 1;
    for my $id (keys %connections) {
        my $connection = $connections{$id};
        my $file       = fileno $connection->{socket};
        read_from_agent $id, $connection if vec $readable, $file, 1;
        write_to_agent $id, $connection if vec $writable, $file, 1;
        next if @{ $connection->{pending} };
        shutdown $connection->{socket}, SHUT_WR if delete $connection->{ending};
        delete $connections{$id} if $connection->{closing};
    }
    accept_connection $listener if vec $readable, fileno $listener, 1;
}
