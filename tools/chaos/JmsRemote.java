import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.stream.Collectors;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.Destination;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.Topic;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.XATransactionId;

/**
 * The stock ActiveMQ client under remote control. Its argument is a loopback port, and each socket
 * there drives one JMS session.
 *
 * <p>A call is a line of fields with tabs between them. Its answer is "ok" and the results, or "failed",
 * the exception's class, its XA code and its message.
 */
public final class JmsRemote {
  private Connection connection;
  private Session session;
  private XAResource resource;
  private MessageProducer producer;
  private MessageConsumer consumer;
  private Message latest;

  public static void main(String[] args) throws IOException {
    try (ServerSocket server = new ServerSocket(Integer.parseInt(args[0]), 100, InetAddress.getLoopbackAddress())) {
      while (true) {
        Socket socket = server.accept();
        new Thread(() -> new JmsRemote().serve(socket)).start();
      }
    }
  }

  private void serve(Socket socket) {
    try (socket) {
      BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
      PrintWriter out = new PrintWriter(socket.getOutputStream(), true, StandardCharsets.UTF_8);
      try {
        in.lines().forEach(line -> out.println(answer(line.split("\t", -1))));
      } finally {
        if (connection != null) {
          connection.close();
        }
      }
    } catch (IOException | JMSException e) {
      e.printStackTrace();
    }
  }

  private String answer(String[] call) {
    try {
      return "ok\t" + perform(call);
    } catch (JMSException | XAException e) {
      int code = e instanceof XAException xa ? xa.errorCode : 0;
      return "failed\t" + e.getClass().getSimpleName() + "\t" + code + "\t" + String.valueOf(e.getMessage()).replaceAll("\\s", " ");
    }
  }

  private String perform(String[] call) throws JMSException, XAException {
    switch (call[0]) {
      case "connect" -> connect(call[1], call[2]);
      case "subscribe" -> subscribe(destination(call[1]));
      case "send" -> send(destination(call[1]), call[2], call[3], Long.parseLong(call[4]));
      case "receive" -> {
        return receive(Long.parseLong(call[1]));
      }
      case "acknowledge" -> latest.acknowledge();
      case "commit" -> session.commit();
      case "rollback" -> session.rollback();
      case "xa start" -> resource.start(branch(call[1]), XAResource.TMNOFLAGS);
      case "xa end" -> resource.end(branch(call[1]), XAResource.TMSUCCESS);
      case "xa prepare" -> resource.prepare(branch(call[1]));
      case "xa commit" -> resource.commit(branch(call[1]), false);
      case "xa rollback" -> resource.rollback(branch(call[1]));
      case "xa recover" -> {
        return Arrays.stream(resource.recover(XAResource.TMSTARTRSCAN))
            .map(xid -> new String(xid.getGlobalTransactionId(), StandardCharsets.UTF_8)).collect(Collectors.joining("\t"));
      }
      default -> throw new IllegalArgumentException(call[0]);
    }
    return "";
  }

  private void connect(String url, String mode) throws JMSException {
    if (mode.equals("xa")) {
      XAConnection xaConnection = new ActiveMQXAConnectionFactory(url).createXAConnection();
      connection = xaConnection;
      XASession xaSession = xaConnection.createXASession();
      session = xaSession;
      resource = xaSession.getXAResource();
    } else {
      connection = new ActiveMQConnectionFactory(url).createConnection();
      session = connection.createSession(mode.equals("transacted"), Session.CLIENT_ACKNOWLEDGE);
    }
    producer = session.createProducer(null);
    connection.start();
  }

  private void subscribe(Destination from) throws JMSException {
    if (consumer != null) {
      consumer.close();
    }
    consumer = from instanceof Topic topic ? session.createDurableSubscriber(topic, "audit") : session.createConsumer(from);
  }

  private void send(Destination to, String body, String group, long delay) throws JMSException {
    BytesMessage message = session.createBytesMessage();
    message.writeBytes(body.getBytes(StandardCharsets.UTF_8));
    if (!group.isEmpty()) {
      message.setStringProperty("JMSXGroupID", group);
    }
    if (delay > 0) {
      message.setLongProperty("AMQ_SCHEDULED_DELAY", delay);
    }
    producer.send(to, message);
  }

  private String receive(long millis) throws JMSException {
    if (!((millis > 0 ? consumer.receive(millis) : consumer.receiveNoWait()) instanceof BytesMessage message)) {
      return "";
    }
    latest = message;
    byte[] body = new byte[(int) message.getBodyLength()];
    message.readBytes(body);
    return message.getJMSRedelivered() + "\t" + new String(body, StandardCharsets.UTF_8).replaceAll("[\t\r\n]", "?");
  }

  private Destination destination(String path) throws JMSException {
    String name = path.substring("/queue/".length());
    return path.startsWith("/topic/") ? session.createTopic(name) : session.createQueue(name);
  }

  private static Xid branch(String name) {
    XATransactionId xid = new XATransactionId();
    xid.setGlobalTransactionId(name.getBytes(StandardCharsets.UTF_8));
    xid.setBranchQualifier(new byte[] {1});
    return xid;
  }
}
